"""What each command does, from settings to a result. The command line and the public functions call these."""
