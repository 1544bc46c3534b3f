#pragma once

#include <string>

namespace reel {

/// While it lives, this thread's errors end with its name, and so do the rows of time_table() and
/// the nodes of dot() for the ops that it saw, and for their gradients. Labels nest, as in
/// "encoder/block.3".
class Label {
 public:
  [[nodiscard]] explicit Label(std::string name);
  Label(const Label&) = delete;
  Label& operator=(const Label&) = delete;
  ~Label();
};

}  // namespace reel
