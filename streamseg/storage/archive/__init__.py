"""What search reads: indexed files, shot codes and embeddings."""
