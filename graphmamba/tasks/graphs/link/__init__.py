"""Link prediction on a static graph."""
