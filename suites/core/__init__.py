"""What every part of the harness may use: messages, notes, metrics, hashes and safe writing."""
