"""File formats that Arrow decodes for us, far faster than a scan through the JVM."""
