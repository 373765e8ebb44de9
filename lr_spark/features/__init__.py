"""From Arrow batches to blocks: column kinds, vocabularies, labels and the encoding."""
