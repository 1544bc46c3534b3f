#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/launch/launch.h"
#include "core/program/program.h"

namespace reel::detail {

/// A call of an op that remembers earlier samples, along an axis of that length.
struct OpWithMemory {
  const char* op;
  int64_t length;
  const Storage* state;  ///< captured, or null if it was given none
};

/// While one lives, this thread's launches are appended to a Program instead of being run, and new
/// tensors get no memory. Whatever was made in it and outlives it throws on use.
class Recorder {
 public:
  /// With `expected`, commands are only compared with that program's for as long as they are the
  /// same.
  explicit Recorder(const Program* expected = nullptr);
  /// For the cell of a scan. It records only within a Scope, which may be inside another recording,
  /// and it refuses writes to what the cell did not make.
  struct OfCell {};
  explicit Recorder(OfCell);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  class Scope {
   public:
    explicit Scope(Recorder& recorder) : outer_(std::exchange(active, &recorder)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { active = outer_; }

   private:
    Recorder* outer_;
  };

  static Recorder* current() { return active; }
  uint64_t id() const { return id_; }
  bool is_of_cell() const { return is_of_cell_; }

  /// Stands for a contiguous tensor like `actual` that each call supplies.
  Tensor add_argument(const Tensor& actual) {
    return add_argument(actual.shape(), actual.options());
  }
  Tensor add_argument(const Shape& shape, Options options);
  /// Marks a tensor, or a copy of it, as handed to the caller.
  void add_result(const Tensor& tensor);
  /// Call once the step's own handles are gone. Throws if any is left, or if the step caught and
  /// hid a refusal.
  Program finish();
  /// The same for a recording that goes on.
  const Program& so_far() const;
  /// After finish(): the recording was the expected one, and so the program is left without
  /// commands.
  bool is_as_expected() const { return expected_ != nullptr; }
  /// The handles from outside that the step used, other than those passed to it.
  std::vector<std::weak_ptr<TensorImpl>> captured_views(const Tensors& passed);

  [[noreturn]] void refuse(const std::string& message);

  void adopt(Storage& storage);
  void adopt(const std::shared_ptr<TensorImpl>& view);
  void note_use(const Tensor& tensor);
  /// Says that `result` is a view of `x` or a copy of it, as the strides of x decided.
  void note_view_or_copy(const Tensor& x, const Tensor& result);
  void note_users_write(const Tensor& destination);
  void append(const Launch& launch, Device device);
  int64_t command_count() const { return std::ssize(program_.commands); }

  std::vector<OpWithMemory> ops_with_memory;

 private:
  friend class OutsideRecording;

  int add_buffer(Buffer buffer);
  BufferAccess use_of(const char* name, const Tensor& tensor, Access access);
  void require_device(const char* name, Device device);
  bool is_next_expected(const Launch& launch) const;
  void stop_expecting();
  std::string describe_escape(const TensorImpl& view) const;

  static inline thread_local Recorder* active = nullptr;

  uint64_t id_;
  Program program_;
  const Program* expected_;
  size_t matched_ = 0;
  std::vector<BufferAccess> accesses_;  // of the command in hand
  bool has_device_ = false, is_of_cell_ = false;
  std::optional<std::string> refusal_;
  std::unordered_set<int> maybe_views_;  // buffers that an argument's strides could join or part
  std::vector<std::weak_ptr<TensorImpl>> made_views_;
  std::unordered_map<const TensorImpl*, std::weak_ptr<TensorImpl>> captured_views_;
  std::vector<std::shared_ptr<Storage>> written_captured_;  // once for each write
  std::unordered_map<const Storage*, int> captured_buffers_;
};

/// Lets the library set up lasting state of its own in the middle of a recording.
class OutsideRecording {
 public:
  OutsideRecording() : paused_(Recorder::active) { Recorder::active = nullptr; }
  OutsideRecording(const OutsideRecording&) = delete;
  OutsideRecording& operator=(const OutsideRecording&) = delete;
  ~OutsideRecording() { Recorder::active = paused_; }

 private:
  Recorder* paused_;
};

/// Lets a Processor find a state that its step forgets. `state` may be undefined.
void note_memory(const char* op, int64_t length, const Tensor& state = {});

/// Throws "op: cannot <action> inside a graphed step... <remedy>" if one is being recorded.
void refuse_while_recording(const char* op, const char* action, const char* remedy);

}  // namespace reel::detail
