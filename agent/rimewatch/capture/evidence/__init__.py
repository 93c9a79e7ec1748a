"""The frames kept for evidence: what is cut from them, the recent past in memory, and the files on disk."""
