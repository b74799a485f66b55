"""Why an agent is silent, as far as this machine can tell. It changes nothing in any room."""
