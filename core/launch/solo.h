// A thread that must not wait, wake others or throw, such as an audio callback's.
#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "core/launch/fault.h"

namespace reel::detail {

/// While a thread holds one, its kernels use no other threads, and leave their faults here. It is
/// found by the thread's id, since a plug-in's first use of a thread_local may allocate.
class Solo {
 public:
  class Held {
   public:
    explicit Held(Solo& solo) : solo_(solo) {
      solo.has_stopped = false;
      solo.thread_.store(std::this_thread::get_id(), std::memory_order_relaxed);
    }
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;
    ~Held() { solo_.thread_.store({}, std::memory_order_relaxed); }

   private:
    Solo& solo_;
  };

  /// One that nobody else has, until the last copy of the pointer goes.
  static std::shared_ptr<Solo> take();
  /// The one that this thread holds, or null.
  static Solo* current();

  /// Keeps the fault, unless an earlier one is still there. The second also ends the work.
  void note(const Fault& fault);
  void stop(const Fault& fault) { has_stopped = true, note(fault); }
  /// Throws the first fault since the last call, if any. Another thread may call it.
  void throw_any_fault();

  bool has_stopped = false;

 private:
  // They are used again but never freed, so the list can be walked without a lock.
  static inline std::atomic<Solo*> newest = nullptr;
  Solo* older_ = nullptr;
  std::atomic<bool> is_taken_ = true, has_fault_ = false;
  std::atomic<std::thread::id> thread_;
  Fault fault_{};
};

/// How a CPU kernel refuses a value: it throws, or on a solo thread returns. The kernel must then
/// return too.
void report(const Fault& fault);

}  // namespace reel::detail
