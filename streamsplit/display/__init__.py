"""What all results share: tables for people, frames, and the canvas of pictures."""
