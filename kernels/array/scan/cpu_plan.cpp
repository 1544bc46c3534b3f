#include "kernels/array/scan/cpu_plan.h"

#include <utility>

#include "core/memory/arena.h"

namespace reel::detail {
namespace {

using Kind = CellValue::Kind;
constexpr int kNone = CellValue::kNone;

class CellPlanner {
 public:
  explicit CellPlanner(CellPlan& plan)
      : plan_(plan), code_(plan.code), facts_(code_.values.size()) {
    find_phases();
    choose_stretch();
    order_work();
    find_lives();
    place_values();
    write_tasks();
  }

 private:
  enum class Phase { Once, Before, Loop, After };
  // A move within the loop: the value into its array for later, or a state's next value into it.
  struct Step {
    enum class Deed { Compute, Keep, Advance } deed;
    int value;
  };
  struct Facts {
    Phase phase = Phase::Before;
    bool is_used_outside = false;  // of the loop, at every step
    int replaces = kNone;          // the state that it is computed into
    int64_t last_in_loop = -1;
    Lifetime own{0, 0, -1}, array{0, 0, -1};  // in the loop, and over a stretch
  };

  int size() const { return static_cast<int>(facts_.size()); }
  int64_t bytes_of(int value) const {
    return code_.values[value].count * size_of(code_.values[value].dtype);
  }
  bool is_state(int value) const { return code_.values[value].kind == Kind::State; }

  void find_phases() {
    for (int i = 0; i < size(); ++i) {
      if (code_.is_invariant(code_.values[i])) facts_[i].phase = Phase::Once;
      if (is_state(i)) facts_[i].phase = Phase::Loop;
      for (const int source : code_.sources_of(code_.values[i])) {
        if (facts_[source].phase >= Phase::Loop) facts_[i].phase = Phase::After;
      }
    }
    const auto need = [&](int value) {
      if (facts_[value].phase == Phase::After) facts_[value].phase = Phase::Loop;
    };
    for (int i = 0; i < size(); ++i) {
      if (is_state(i)) need(code_.values[i].inputs[0]);
    }
    for (int i = size() - 1; i >= 0; --i) {
      const CellValue& value = code_.values[i];
      for (const int source : code_.sources_of(value)) {
        const bool is_shared_matrix = value.kind == Kind::Product && value.is_summed == 0 &&
                                      source != value.inputs[0] &&
                                      facts_[source].phase == Phase::Once;
        if (facts_[i].phase == Phase::Loop) need(source);
        if (facts_[i].phase != Phase::Loop && !is_shared_matrix)
          facts_[source].is_used_outside = true;
      }
    }
    for (const CellPort& port : code_.ports) {
      if (is_written_each_step(port)) facts_[port.value].is_used_outside = true;
    }
  }

  static bool is_written_each_step(const CellPort& port) {
    return port.role == CellPort::Role::Output || port.role == CellPort::Role::Total;
  }

  void choose_stretch() {
    constexpr int64_t kLongest = 256;
    int64_t bytes = 0;
    for (int i = 0; i < size(); ++i) {
      const bool is_array = facts_[i].phase == Phase::Before || facts_[i].is_used_outside;
      if (is_array && code_.values[i].is_summed == 0) bytes += bytes_of(i);
    }
    // Arrays share memory, so about a third of this is in use at a time.
    while (plan_.stretch < std::min(kLongest, code_.steps) &&
           2 * plan_.stretch * bytes <= plan_.code.cache_bytes / 2)
      plan_.stretch *= 2;
  }

  // One of whole vectors can be computed straight into its array.
  bool has_own_place(int value) const {
    return facts_[value].phase == Phase::Loop &&
           (is_state(value) || !facts_[value].is_used_outside || bytes_of(value) % 64 != 0);
  }

  void order_work() {
    for (int i = 0; i < size(); ++i) {
      const Phase phase = facts_[i].phase;
      if (phase == Phase::Loop && !is_state(i)) steps_.push_back({Step::Deed::Compute, i});
      if (has_own_place(i) && facts_[i].is_used_outside) steps_.push_back({Step::Deed::Keep, i});
      if (phase == Phase::Once || is_state(i)) plan_.once.push_back({i});
      auto& jobs = phase == Phase::Before ? plan_.before : plan_.after;
      if (phase == Phase::Before || phase == Phase::After) jobs.push_back({i});
      for (int port = 0; port < std::ssize(code_.ports); ++port) {
        if (code_.ports[port].value == i && is_written_each_step(code_.ports[port]))
          jobs.push_back({i, port});
      }
    }
    for (int64_t at = 0; at < std::ssize(steps_); ++at) {
      for (const int source : sources_of(steps_[at])) facts_[source].last_in_loop = at;
    }
    // No state is the next value of another, so the order of these does not matter.
    for (int i = 0; i < size(); ++i) {
      if (is_state(i) && !advances_in_place(i)) steps_.push_back({Step::Deed::Advance, i});
    }
  }

  std::vector<int> sources_of(Step step) const {
    const CellValue& value = code_.values[step.value];
    if (step.deed == Step::Deed::Compute) return code_.sources_of(value);
    return {step.deed == Step::Deed::Keep ? step.value : value.inputs[0]};
  }

  auto task_for(int number, CellLoops::Held held) const {
    const CellValue& value = code_.values[number];
    return value.kind == Kind::Map
               ? plan_.loops.find_task(value.function, value.own_type, bytes_of(number), held)
               : nullptr;
  }

  bool advances_in_place(int state) {
    const int next = code_.values[state].inputs[0];
    const auto made = std::ranges::find(steps_, next, &Step::value) - steps_.begin();
    if (!has_own_place(next) || facts_[next].replaces != kNone ||
        facts_[state].last_in_loop > made ||
        (facts_[state].last_in_loop == made && task_for(next, CellLoops::Held::Neither) == nullptr))
      return false;
    facts_[next].replaces = state;
    return true;
  }

  void find_lives() {
    const int64_t loop_begin = std::ssize(plan_.before), loop_end = loop_begin + std::ssize(steps_);
    end_ = loop_end + 1 + std::ssize(plan_.after);
    const auto use = [](Lifetime& life, int64_t time) {
      life = {0, life.last < 0 ? time : std::min(life.first, time), std::max(life.last, time)};
    };
    const auto use_in_loop = [&](int value, int64_t time) {
      if (has_own_place(value)) return use(facts_[value].own, time);
      for (const int64_t end : {loop_begin, loop_end}) use(facts_[value].array, end);
    };
    const auto use_in_jobs = [&](const std::vector<CellPlan::Job>& jobs, int64_t time) {
      for (const auto [value, port] : jobs) {
        use(facts_[value].array, time);
        for (const int source :
             port == kNone ? code_.sources_of(code_.values[value]) : std::vector<int>())
          use(facts_[source].array, time);
        ++time;
      }
    };
    use_in_jobs(plan_.before, 0);
    use_in_jobs(plan_.after, loop_end + 1);
    for (int64_t at = 0; at < std::ssize(steps_); ++at) {
      use_in_loop(steps_[at].value, loop_begin + at);
      for (const int source : sources_of(steps_[at])) use_in_loop(source, loop_begin + at);
      if (steps_[at].deed == Step::Deed::Keep) use(facts_[steps_[at].value].array, loop_begin);
    }
    for (const auto [value, port] : plan_.once)
      (is_state(value) ? facts_[value].own : facts_[value].array) = {0, 0, end_};
  }

  bool varies_in_stretch(int value) const {
    return code_.values[value].is_summed == 0 &&
           (facts_[value].phase != Phase::Once || facts_[value].is_used_outside);
  }

  void place_values() {
    constexpr int64_t kRoom = 64;
    std::vector<Lifetime> lives;
    int64_t most_sums = 0;
    for (int i = 0; i < size(); ++i) {
      const CellValue& value = code_.values[i];
      const int64_t copies = varies_in_stretch(i) ? plan_.stretch : 1;
      lives.push_back({(value.count + kRoom) * size_of(value.dtype), facts_[i].own.first,
                       facts_[i].replaces == kNone ? facts_[i].own.last : -1});
      lives.push_back({(value.count * copies + kRoom) * size_of(value.dtype), facts_[i].array.first,
                       facts_[i].array.last});
      if (value.kind == Kind::Sum) most_sums = std::max(most_sums, value.count * copies + kRoom);
    }
    const ArenaPlan arena = plan_arena(lives);
    for (int i = 0; i < size(); ++i) {
      plan_.outside.push_back({arena.offsets[2 * i + 1], varies_in_stretch(i) ? bytes_of(i) : 0});
      const int owner = facts_[i].replaces != kNone ? facts_[i].replaces : i;
      plan_.in_loop.push_back(has_own_place(i) ? CellPlace{arena.offsets[2 * owner], 0}
                                               : plan_.outside[i]);
      if (facts_[i].phase == Phase::Once) plan_.in_loop[i].stride = 0;
    }
    plan_.bytes = arena.bytes;
    const auto take_doubles = [&](int64_t count) {
      return std::exchange(
          plan_.bytes, plan_.bytes + round_up(count * int64_t{sizeof(double)}, kArenaAlignment));
    };
    plan_.spare_doubles = take_doubles(most_sums);
    for (const CellPort& port : code_.ports) {
      int64_t width = port.role == CellPort::Role::Total ? port.layout.count : 0;
      while (width > 0 && width < kSumLanes) width *= 2;
      plan_.offsets_and_widths.emplace_back(take_doubles(width), width);
    }
  }

  void write_tasks() {
    using Held = CellLoops::Held;
    int held = kNone;
    bool is_in_run = false;
    const auto end_run = [&] {
      if (std::exchange(is_in_run, false))
        plan_.tasks.push_back(
            {plan_.loops.find_task(CellLoops::kStop, DType::Bool, 0, Held::Neither)});
      held = kNone;
    };
    for (const Step step : steps_) {
      const int* inputs = code_.values[step.value].inputs;
      // Unless the compiler makes jumps of them, the calls of a run nest.
      constexpr int64_t kLongestRun = 100;
      if (is_in_run && std::ssize(plan_.tasks) - plan_.first_tasks.back() == kLongestRun) end_run();
      CellTask task{
          .out = plan_.in_loop[step.value], .bytes = bytes_of(step.value), .value = step.value};
      if (step.deed == Step::Deed::Compute) {
        task.run = task_for(step.value, held == kNone       ? Held::Neither
                                        : held == inputs[0] ? Held::First
                                        : held == inputs[1] ? Held::Second
                                                            : Held::Neither);
        if (task.run != nullptr) {
          task.first = plan_.in_loop[inputs[0]];
          task.second = plan_.in_loop[inputs[inputs[1] != kNone ? 1 : 0]];
        }
        held = task.run != nullptr && task.bytes <= plan_.loops.vector_bytes ? step.value : kNone;
      } else {
        task.run = plan_.loops.find_task(CellLoops::kCopy, DType::Bool, task.bytes, Held::Neither);
        task.first = plan_.in_loop[sources_of(step)[0]];
        if (step.deed == Step::Deed::Keep) task.out = plan_.outside[step.value];
      }
      if (task.run == nullptr) end_run();
      if (!is_in_run) plan_.first_tasks.push_back(std::ssize(plan_.tasks));
      is_in_run = task.run != nullptr;
      plan_.tasks.push_back(task);
    }
    end_run();
  }

  CellPlan& plan_;
  const CellCode& code_;
  std::vector<Facts> facts_;  // by value
  std::vector<Step> steps_;
  int64_t end_ = 0;
};

}  // namespace

CellPlan::CellPlan(CellCode given) : code(std::move(given)) {
  int64_t widest_bytes = 0;
  for (const CellValue& value : code.values) {
    widest_bytes = std::max(widest_bytes, value.count * size_of(value.dtype));
    Tools& own = tools.emplace_back(Tools{.move = find_move_loop(size_of(value.dtype))});
    const DType from = value.inputs[0] != kNone ? code.values[value.inputs[0]].dtype : value.dtype;
    if (value.kind == Kind::Map) own.map = find_map_loop(value.function, value.own_type);
    if (value.kind == Kind::Cast) own.map = find_cast_loop(value.dtype, from);
    if (value.kind == Kind::Sum) own.sums = find_sum_loops({Opcode::Sum, value.dtype, from});
  }
  loops = find_cell_loops(widest_bytes);
  const CellPlanner planner(*this);
}

}  // namespace reel::detail
