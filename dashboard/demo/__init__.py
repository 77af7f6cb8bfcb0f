"""The simulated project that `watchbill demo` serves."""
