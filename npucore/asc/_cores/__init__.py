from npucore.asc._cores.signals import cross_core_set_flag, cross_core_wait_flag, sync_all

__all__ = ["cross_core_set_flag", "cross_core_wait_flag", "sync_all"]
