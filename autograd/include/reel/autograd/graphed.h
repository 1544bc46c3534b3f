// Records a step once and replays it: as one CUDA graph on a GPU, as a flat list on the CPU.
// docs/graphs.md says what is live between calls, what is refused, and what can slip through.
#pragma once

#include <reel/autograd/packing.h>

#include <functional>
#include <string>

namespace reel {

/// An audit records the step again and throws if it has changed. Sometimes: on each of a graph's
/// first 64 calls, then at irregular gaps averaging 256, and whenever a tensor that the step
/// captured has lost its last handle. Only those last come whatever they cost: the others wait
/// while audits have taken over 50 ms, and a third of the time since the graph was made.
enum class Audit { Never, Sometimes, Always };

struct GraphOptions {
  int max_graphs = 8;  ///< the least recently used graph is dropped past this
  Audit audit = Audit::Sometimes;
  /// Runs commands one at a time, and throws at the first that writes a NaN or an infinity.
  bool check_finite = false;
  /// Runs commands one at a time, and times each for time_table().
  bool profile = false;
  /// Compiles the step into fewer and quicker commands, which give the same bits.
  bool fuse = true;
};

struct GraphStats {
  int64_t graphs_built;  ///< audits build none
  int64_t replays;       ///< calls served by a graph, its first included
  int64_t commands;      ///< of the graph used last, as are the next two
  int64_t arena_bytes;
  int64_t peak_live_bytes;  ///< the least that any arena could take
  int64_t audits;
  /// The distinct GPU kernels that were generated for the graph used last, and how many of those
  /// came from the cache in memory or on disk.
  int64_t generated_kernels = 0, cached_kernels = 0;
};

namespace detail {

class GraphCache;
using PackedStep = std::function<Packed(Packed)>;

std::shared_ptr<GraphCache> make_graph_cache(GraphOptions options);
Packed call_graphed(GraphCache& cache, const Packed& arguments, const PackedStep& step);
GraphStats stats_of(const GraphCache& cache);
std::string dot_of(const GraphCache& cache);
std::string time_table_of(const GraphCache& cache);

/// Its address tells argument types apart.
template <class... T>
inline char argument_types = 0;

}  // namespace detail

/// Copies share the step and its graphs. Calls from several threads take turns.
template <class F>
class Graphed {
 public:
  explicit Graphed(F step, GraphOptions options = {})
      : step_(std::make_shared<F>(std::move(step))), cache_(detail::make_graph_cache(options)) {}

  /// In: Tensors, vectors of them, bools, integers and enums. Out: void, a Tensor, a Filtered, or a
  /// vector, pair or tuple of Tensors, which no later call changes. Only a parameter that was
  /// passed in comes back as itself.
  template <class... T>
  std::invoke_result_t<F&, const T&...> operator()(const T&... inputs) const {
    using Result = std::invoke_result_t<F&, const T&...>;
    using Arguments = detail::TuplePacking<std::tuple<T...>, T...>;
    static_assert(
        ((detail::Returnable<T> || detail::Whole<T>) && ...),
        "a graphed step takes tensors, bools and integers; put a floating number in a tensor");
    static_assert(std::is_void_v<Result> || detail::Returnable<Result>,
                  "a graphed step returns void or tensors, by value; read numbers after the call");

    detail::Packed arguments;
    arguments.numbers.reserve(sizeof...(T) + 1);
    arguments.tensors.reserve(sizeof...(T));
    (detail::Packing<T>::pack(inputs, arguments), ...);
    arguments.numbers.push_back(reinterpret_cast<intptr_t>(&detail::argument_types<T...>));
    detail::Unpacker results(detail::call_graphed(*cache_, arguments, [this](detail::Packed given) {
      detail::Unpacker in(std::move(given));
      const std::tuple<T...> values = Arguments::unpack(in);
      detail::Packed out;
      if constexpr (std::is_void_v<Result>) {
        std::apply(*step_, values);
      } else {
        detail::Packing<Result>::pack(std::apply(*step_, values), out);
      }
      return out;
    }));
    if constexpr (!std::is_void_v<Result>) return detail::Packing<Result>::unpack(results);
  }

  GraphStats stats() const { return detail::stats_of(*cache_); }
  /// The graph used last, in Graphviz's language.
  std::string dot() const { return detail::dot_of(*cache_); }
  /// The mean time of each op of the graph used last, slowest first. Needs GraphOptions::profile.
  std::string time_table() const { return detail::time_table_of(*cache_); }

 private:
  std::shared_ptr<F> step_;
  std::shared_ptr<detail::GraphCache> cache_;
};

/// If `step` depends only on its arguments and on the values in tensors, each call of the result
/// does to tensors what one call of `step` does, or throws. The body itself runs only when it is
/// recorded or audited.
template <class F>
Graphed<F> graphed(F step, GraphOptions options = {}) {
  return Graphed<F>(std::move(step), options);
}

}  // namespace reel
