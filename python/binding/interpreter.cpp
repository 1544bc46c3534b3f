#include "python/binding/interpreter.h"

#include <reel/core/device.h>

#include <memory>
#include <shared_mutex>
#include <utility>

#include "core/platform/system.h"

namespace reel::python {
namespace {

std::shared_mutex fork_mutex;
thread_local bool holds_off_forks = false;

// Returns whether it did before.
bool hold_off_forks(bool does) {
  if (does && !holds_off_forks) fork_mutex.lock_shared();
  if (!does && holds_off_forks) fork_mutex.unlock_shared();
  return std::exchange(holds_off_forks, does);
}

}  // namespace

OutsideInterpreter::OutsideInterpreter() { hold_off_forks(true); }
OutsideInterpreter::~OutsideInterpreter() { hold_off_forks(false); }

InInterpreter::InInterpreter() : was_outside_(hold_off_forks(false)), state_(PyGILState_Ensure()) {}

InInterpreter::~InInterpreter() {
  PyGILState_Release(state_);
  hold_off_forks(was_outside_);
}

void prepare_for_forks() {
  // The child has none of the parent's threads, so it cannot unlock the mutex or use their pool.
  detail::system::around_forks([] { fork_mutex.lock(); }, [] { fork_mutex.unlock(); },
                               [] {
                                 std::construct_at(&fork_mutex);
                                 set_num_threads(1);
                               });
}

}  // namespace reel::python
