"""What any job needs of its process: files, progress, signals, captured output and forks."""
