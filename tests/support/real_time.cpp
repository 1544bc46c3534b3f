#include "tests/support/real_time.h"

#if !defined(__GLIBC__) || defined(REEL_TEST_SANITIZED)

::testing::AssertionResult reel::test::is_real_time_safe(const std::function<void()>& work) {
  return work(), ::testing::AssertionSuccess();
}

#else

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

enum Verdict { kSafe, kAllocates, kFrees, kLocks, kUnwatched };

bool is_watched = false;

void end_if_watched(Verdict verdict) {
  if (is_watched) syscall(SYS_exit_group, verdict);
}

// From here on, any system call but the last kills the process.
bool forbid_system_calls() {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
  const sock_fprog filter{std::size(rules), rules};
  const rlimit no_core{};
  return setrlimit(RLIMIT_CORE, &no_core) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-*, bugprone-macro-parentheses)
#define REEL_WATCH_HEAP(Result, name, verdict, parameters, arguments) \
  Result __libc_##name parameters;                                    \
  Result name parameters noexcept {                                   \
    end_if_watched(verdict);                                          \
    return __libc_##name arguments;                                   \
  }
#define REEL_WATCH_LOCK(name, Lock)                                                        \
  int name(Lock* lock) noexcept {                                                          \
    static int (*next)(Lock*) = nullptr;                                                   \
    end_if_watched(kLocks);                                                                \
    if (next == nullptr) next = reinterpret_cast<int (*)(Lock*)>(dlsym(RTLD_NEXT, #name)); \
    return next(lock);                                                                     \
  }
extern "C" {
REEL_WATCH_HEAP(void*, malloc, kAllocates, (size_t bytes), (bytes))
REEL_WATCH_HEAP(void*, calloc, kAllocates, (size_t count, size_t bytes), (count, bytes))
REEL_WATCH_HEAP(void*, realloc, kAllocates, (void* memory, size_t bytes), (memory, bytes))
REEL_WATCH_HEAP(void*, memalign, kAllocates, (size_t multiple, size_t bytes), (multiple, bytes))
REEL_WATCH_HEAP(void, free, kFrees, (void* memory), (memory))
void* aligned_alloc(size_t multiple, size_t bytes) noexcept { return memalign(multiple, bytes); }
REEL_WATCH_LOCK(pthread_mutex_lock, pthread_mutex_t)
REEL_WATCH_LOCK(pthread_mutex_trylock, pthread_mutex_t)
REEL_WATCH_LOCK(pthread_rwlock_rdlock, pthread_rwlock_t)
REEL_WATCH_LOCK(pthread_rwlock_wrlock, pthread_rwlock_t)
}
// NOLINTEND(bugprone-reserved-identifier, readability-*, bugprone-macro-parentheses)

namespace reel::test {

::testing::AssertionResult is_real_time_safe(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    is_watched = true;
    if (!kIsOnQemu && !forbid_system_calls()) end_if_watched(kUnwatched);
    work();
    end_if_watched(kSafe);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child)
    return ::testing::AssertionFailure() << "cannot fork";
  if (status == 0) return ::testing::AssertionSuccess();
  constexpr const char* kVerdicts[] = {"", "it allocates", "it frees", "it locks",
                                       "there is no seccomp"};
  return ::testing::AssertionFailure() << (WIFEXITED(status) ? kVerdicts[WEXITSTATUS(status)]
                                           : WTERMSIG(status) == SIGSYS ? "it makes a system call"
                                                                        : "it crashes");
}

}  // namespace reel::test

#endif
