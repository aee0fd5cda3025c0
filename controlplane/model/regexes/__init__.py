"""What a user's regular expression will cost a proxy, found without compiling it."""
