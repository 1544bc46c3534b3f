#pragma once

#include <algorithm>
#include <utility>
#include <vector>

namespace reel::detail {

/// A thread's open scopes, which may end in any order. It holds memory only while one is open, as a
/// thread_local with a destructor would keep a plug-in from being unloaded.
template <class Value>
class ScopeStack {
 public:
  using Scopes = std::vector<std::pair<const void*, Value>>;

  /// Outermost first; null if there are none.
  Scopes* scopes() const { return scopes_; }

  void open(const void* owner, Value value) {
    if (scopes_ == nullptr) scopes_ = new Scopes();
    scopes_->emplace_back(owner, std::move(value));
  }

  void close(const void* owner) {
    if (scopes_ == nullptr) return;
    std::erase_if(*scopes_, [&](const auto& scope) { return scope.first == owner; });
    if (scopes_->empty()) delete std::exchange(scopes_, nullptr);
  }

 private:
  Scopes* scopes_ = nullptr;
};

}  // namespace reel::detail
