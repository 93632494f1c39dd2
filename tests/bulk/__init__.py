"""The command and the functions for files and tables of transcripts."""
