"""From a spec and a view of the cluster to what is sent, and when. No I/O."""
