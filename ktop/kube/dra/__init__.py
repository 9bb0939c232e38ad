"""Dynamic resource allocation: devices that drivers publish, and that pods get through claims."""
