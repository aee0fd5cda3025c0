"""What an object costs Fleetgate and the proxies, and what is served for one that costs too much."""
