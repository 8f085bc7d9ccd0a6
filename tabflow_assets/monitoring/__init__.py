"""Views of the plan for people: `status`, `why`, alerts and the heartbeat."""
