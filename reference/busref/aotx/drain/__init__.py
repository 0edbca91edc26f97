"""The reference drain: `live` takes blocks from a ring, and `stored` renders segments that are on disk."""
