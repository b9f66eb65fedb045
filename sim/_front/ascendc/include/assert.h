// In a kernel `assert` may take a message, as for printf. Like the standard header, this may be included again.
#include_next <assert.h>

#undef assert
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(condition, ...) \
  ((condition) ? (void)0 : ::ascendsim::failed_assertion(::ascendsim::At(), #condition, ##__VA_ARGS__))
#endif
