"""The one place that starts calls, retries them, waits and stops. Its decisions are pure functions beside it."""
