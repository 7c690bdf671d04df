"""What agents did, from any host's logs, and what it cost."""
