"""Readers: one per file format, giving studies, reports or images."""
