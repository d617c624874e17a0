"""One run, from preflight to teardown."""
