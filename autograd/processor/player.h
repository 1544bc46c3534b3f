// The real-time side of a Processor. It has programs for blocks of 1, 2, 4, ... hops and for the
// largest, and serves any count as a sum of those. They share one arena, and their histories.
#pragma once

#include <deque>
#include <optional>

#include "autograd/processor/history.h"
#include "autograd/processor/mailbox.h"
#include "core/launch/solo.h"
#include "core/program/replay.h"

namespace reel::detail {

struct BlockProgram {
  int64_t frames;
  Program program;
  ArenaPlan plan;
  std::vector<Line> lines;
};

/// A captured tensor that the step writes.
struct State {
  std::shared_ptr<Storage> storage;
  bool is_generator = false;
  /// The type of its real numbers, if each block reads it and writes it whole.
  std::optional<DType> fed_back = {};
};

/// All that a step has been compiled to.
struct BlockPrograms {
  int64_t inputs, outputs;             // channels
  std::vector<BlockProgram> programs;  // the largest first
  std::vector<State> states;

  /// The same over copies of the states, so that playing it changes none of the caller's tensors.
  BlockPrograms with_own_states() const;
};

class Player {
 public:
  /// `room` may be that of another player of the same step, with which it then takes turns.
  explicit Player(BlockPrograms compiled, std::shared_ptr<Storage> room = nullptr);

  void process(const float* const* in, float* const* out, int64_t frames);
  /// Gives the states, but for the random generator, the values that they had at first.
  void restore_states();
  /// The same, and forgets the frames that wait for their hop.
  void reset();
  const std::shared_ptr<Storage>& room() const { return room_; }

  const int64_t inputs, outputs, hop;
  std::shared_ptr<Solo> solo = Solo::take();

 private:
  struct Size {
    int64_t frames;
    std::unique_ptr<Replay> replay;
    std::vector<std::pair<History*, int64_t>> lines = {};  // with the bytes of a step
    std::vector<char*> places = {};                        // of the input, the lines and the output
  };

  // Each Player reads a Control into memory of its own.
  struct Follower {
    std::shared_ptr<Storage> storage;
    Mailbox::Seen seen = {};
  };

  void follow_controls(Program& program);
  History* history_for(const Line& line);
  bool run(Size& size);
  bool is_finite_block(int64_t frames) const;

  std::vector<State> states_;
  std::vector<std::string> at_rest_;  // by state
  std::vector<Size> sizes_;
  std::deque<History> histories_;
  std::shared_ptr<Storage> room_;  // the arena, and then the input and the output
  float *input_, *output_;
  std::vector<Follower> followers_;
  // Each channel has hop - 1 frames. Those of the input before `gathered_` wait for their hop, and
  // those of the output from there on for their turn.
  std::vector<float> pending_input_, pending_output_;
  int64_t gathered_ = 0;
};

}  // namespace reel::detail
