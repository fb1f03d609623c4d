"""The way of a model call through a run: the gateway, the store, the caps and the throttle."""
