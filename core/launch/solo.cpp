#include "core/launch/solo.h"

namespace reel::detail {

std::shared_ptr<Solo> Solo::take() {
  Solo* solo = newest;
  while (solo != nullptr && solo->is_taken_.exchange(true)) solo = solo->older_;
  if (solo == nullptr) {
    solo = new Solo();
    while (!newest.compare_exchange_weak(solo->older_, solo)) {
    }
  }
  solo->has_fault_ = false;
  return {solo, [](Solo* done) { done->is_taken_ = false; }};
}

Solo* Solo::current() {
  const std::thread::id own = std::this_thread::get_id();
  Solo* solo = newest;
  while (solo != nullptr && solo->thread_.load(std::memory_order_relaxed) != own)
    solo = solo->older_;
  return solo;
}

void Solo::note(const Fault& fault) {
  if (has_fault_) return;
  fault_ = fault;
  has_fault_ = true;
}

void Solo::throw_any_fault() {
  if (!has_fault_) return;
  const Fault fault = fault_;
  has_fault_ = false;
  fault.raise();
}

void report(const Fault& fault) {
  Solo* solo = Solo::current();
  if (solo == nullptr) fault.raise();
  solo->stop(fault);
}

}  // namespace reel::detail
