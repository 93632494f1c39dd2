//! What a browser sent, and how much of it to trust.
