"""All that touches Spark: the session, Hadoop file systems, sources and staged blocks."""
