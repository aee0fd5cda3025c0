"""Rows on a Kong that has the plugin, beside one that loads whole configs and beside KIC."""
