#pragma once

#include <span>

#include "core/cuda/runtime.h"
#include "core/memory/allocator.h"
#include "core/memory/arena.h"
#include "core/program/program.h"

namespace reel::detail {

/// Whether a buffer needs a place in the arena. The CPU works straight on a call's arguments and
/// results; a CUDA graph's addresses are frozen, so there they are copied in and out.
bool lives_in_arena(const Buffer& buffer, Device device);

/// Memory for the arena of any replay that needs no more.
std::shared_ptr<Storage> make_arena(int64_t bytes, Device device);

/// A program with its addresses resolved: a flat list on the CPU, one graph on a GPU.
class Replay {
 public:
  /// Sees each command of a stepwise run, on either side of it. Of a stretch, whose commands take
  /// turns, it gets just each one's share of the time.
  class Observer {
   public:
    virtual ~Observer() = default;
    virtual void before(int command) = 0;
    virtual void after(int command, std::span<void* const> addresses) = 0;
    virtual void add_time(int command, double seconds) = 0;
  };

  Replay(Program program, ArenaPlan plan);
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  ~Replay();

  /// Gives it an arena of at least arena_bytes(), which it needs before it runs. Null takes it
  /// away.
  void use_arena(std::shared_ptr<Storage> arena);
  const std::shared_ptr<Storage>& arena() const { return arena_; }
  int64_t arena_bytes() const { return plan_.bytes; }

  /// Does the step once. `arguments` match the program's in shape and dtype, and may be strided.
  /// With an observer the commands are run one at a time.
  Tensors run(std::span<const Tensor> arguments, Observer* observer = nullptr);

  /// The same on the CPU, with no allocation or lock, over contiguous memory for each argument and
  /// then each result. It ends after a command that sets `has_stopped`.
  void run_at(std::span<char* const> places, const bool& has_stopped);

  const Program& program() const { return program_; }
  bool is_written(int buffer) const { return written_[buffer]; }

 private:
  struct Patch {
    size_t slot;
    int buffer;
    int64_t byte_offset;
  };

  // What a run needs of a command, kept together since small commands are bound by cache misses.
  struct Call {
    void (*run)(const KernelCall&);
    const void *parameters, *plan;
    int64_t first_operand, operands;
  };

  Tensor arena_tensor(const BufferAccess& use) const;
  void keep_for_callers_capture() const;
  void run_commands(Stream stream, Observer* observer, const bool& has_stopped = false) const;
  void resolve_addresses();
  void run_stretch(const Stretch& stretch, Observer* observer) const;
  void run_on_cpu(std::span<const Tensor> arguments, const Tensors& results, Observer* observer);
  void run_on_gpu(std::span<const Tensor> arguments, const Tensors& results, Observer* observer);

  Program program_;
  ArenaPlan plan_;
  std::shared_ptr<Storage> arena_;
  std::vector<char*> bases_;  // by buffer
  std::vector<bool> written_, used_;
  std::vector<void*> addresses_;  // of all operands, command after command
  std::vector<int64_t> element_counts_;
  std::vector<int64_t> part_bytes_;  // for an operand in a Slice buffer, and else 0
  std::vector<Call> calls_;
  std::vector<const Command*> communicating_;
  std::vector<Patch> patches_;  // the addresses that differ from call to call
  Tensors staged_arguments_, staged_results_;
  std::vector<Resource> plans_;
  std::vector<Storage*> captured_, written_captured_;
  cuda::Graph graph_;
};

}  // namespace reel::detail
