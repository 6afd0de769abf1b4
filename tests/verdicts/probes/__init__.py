"""Each probe tries one thing on a real process, and raises if the process gets it wrong."""
