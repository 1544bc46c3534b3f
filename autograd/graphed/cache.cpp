// A graphed function's graphs, by signature, and the choice among replaying, recording and running
// the body as it is.
#include <list>
#include <mutex>

#include "autograd/graphed/graph.h"
#include "autograd/tape/taping.h"
#include "core/fail.h"
#include "core/program/recorder.h"
#include "core/tensor/copy.h"

namespace reel::detail {

namespace {

// Results stay the caller's own, as they are after a replay.
Packed run_body(const Packed& arguments, const PackedStep& step) {
  Packed results = step(arguments);
  const auto returned = find_returned_parameters(arguments.tensors, results.tensors);
  for (size_t i = 0; i < returned.size(); ++i) {
    Tensor& result = results.tensors[i];
    if (result.defined() && returned[i] < 0 && !is_sole_owner(result))
      result = tape_as_copy("graphed", result, copy_of(result));
  }
  return results;
}

}  // namespace

class GraphCache {
 public:
  explicit GraphCache(GraphOptions options) : options_(options) {
    if (options.max_graphs < 1)
      fail("graphed", "max_graphs must be at least 1, got ", options.max_graphs);
  }

  Packed call(const Packed& arguments, const PackedStep& step) {
    const std::scoped_lock lock(mutex_);
    sign(arguments);
    const auto known = std::ranges::find(entries_, signature_, &Entry::signature);
    if (known == entries_.end()) {
      build(arguments, step);
    } else {
      entries_.splice(entries_.begin(), entries_, known);
      if (known->graph.suits(arguments) && known->graph.is_audit_due()) audit(arguments, step);
    }
    if (!entries_.front().graph.suits(arguments)) return run_body(arguments, step);
    if (entries_.front().graph.replay().arena() == nullptr)
      give_arena(entries_.front().graph.replay());
    Packed results = entries_.front().graph.run(arguments);
    ++stats_.replays;
    return results;
  }

  GraphStats stats() const {
    const std::scoped_lock lock(mutex_);
    GraphStats stats = stats_;
    if (entries_.empty()) return stats;
    const Graph& graph = entries_.front().graph;
    stats.commands = std::ssize(graph.program().commands);
    stats.arena_bytes = graph.arena_bytes();
    stats.peak_live_bytes = graph.peak_live_bytes();
    stats.generated_kernels = graph.program().generated_kernels;
    stats.cached_kernels = graph.program().cached_kernels;
    return stats;
  }

  std::string dot() const {
    const std::scoped_lock lock(mutex_);
    return entries_.empty() ? to_dot({}) : to_dot(entries_.front().graph.program());
  }

  std::string time_table() const {
    const std::scoped_lock lock(mutex_);
    if (!options_.profile)
      fail("time_table", "make the function with graphed(step, {.profile = true})");
    if (entries_.empty()) fail("time_table", "there is no graph yet; call the function first");
    return entries_.front().graph.time_table();
  }

 private:
  struct Entry {
    std::vector<int64_t> signature;
    Tensors parameters;  // held, so that no other takes an address that the signature names
    Graph graph;

    Entry(std::vector<int64_t> key, Tensors passed, Recording recording, GraphOptions options)
        : signature(std::move(key)),
          parameters(std::move(passed)),
          graph(std::move(recording), options) {}
  };

  static int64_t identity_of(const Tensor& tensor) {
    return reinterpret_cast<intptr_t>(Handle::of(tensor).get());
  }

  void sign(const Packed& arguments) {
    signature_.assign(arguments.numbers.begin(), arguments.numbers.end());
    for (const Tensor& tensor : arguments.tensors) {
      if (!tensor.defined() || is_parameter(tensor)) {
        signature_.insert(signature_.end(), {-1, identity_of(tensor)});
        continue;
      }
      const TensorImpl& view = impl_of(tensor);
      if (!has_stand_in(tensor)) {
        signature_.insert(signature_.end(),
                          {-2, reinterpret_cast<intptr_t>(view.storage.get()),
                           identity_of(view.slot.base), view.byte_offset, view.strides.size()});
        signature_.insert(signature_.end(), view.strides.begin(), view.strides.end());
      }
      const Device device = view.storage->device;
      signature_.insert(signature_.end(), {view.shape.size(), static_cast<int64_t>(view.dtype),
                                           device.is_cuda() ? device.index() : -1});
      signature_.insert(signature_.end(), view.shape.begin(), view.shape.end());
    }
  }

  void build(const Packed& arguments, const PackedStep& step) {
    Tensors parameters;
    std::ranges::remove_copy_if(arguments.tensors, std::back_inserter(parameters), has_stand_in);
    entries_.emplace_front(signature_, std::move(parameters), record(arguments, step), options_);
    ++stats_.graphs_built;
    if (std::ssize(entries_) > options_.max_graphs) entries_.pop_back();
  }

  // Calls take turns, so the graphs of a device share one arena. When it must grow, they all give
  // it up first, and each takes the new one at its next call.
  void give_arena(Replay& replay) {
    const Device device = replay.program().device;
    for (Entry& entry : entries_) {
      Replay& other = entry.graph.replay();
      if (other.arena() == nullptr || other.program().device != device) continue;
      if (other.arena()->bytes >= replay.arena_bytes()) return replay.use_arena(other.arena());
      other.use_arena(nullptr);
    }
    replay.use_arena(make_arena(replay.arena_bytes(), device));
  }

  // A graph that fails its audit in any way is dropped, so that no later call replays it.
  void audit(const Packed& arguments, const PackedStep& step) {
    ++stats_.audits;
    try {
      if (const auto change = entries_.front().graph.audit(arguments, step))
        fail("graphed", "the step no longer does what was recorded: ", *change);
    } catch (...) {
      entries_.pop_front();
      throw;
    }
  }

  GraphOptions options_;
  mutable std::recursive_mutex mutex_;  // a step may ask for its own stats
  std::list<Entry> entries_;            // the most recently used first
  std::vector<int64_t> signature_;
  GraphStats stats_{};
};

std::shared_ptr<GraphCache> make_graph_cache(GraphOptions options) {
  return std::make_shared<GraphCache>(options);
}

Packed call_graphed(GraphCache& cache, const Packed& arguments, const PackedStep& step) {
  if (!is_taping() && Recorder::current() == nullptr) return cache.call(arguments, step);
  // An outer tape or recording must see the ops themselves.
  return run_body(arguments, step);
}

GraphStats stats_of(const GraphCache& cache) { return cache.stats(); }
std::string dot_of(const GraphCache& cache) { return cache.dot(); }
std::string time_table_of(const GraphCache& cache) { return cache.time_table(); }

}  // namespace reel::detail
