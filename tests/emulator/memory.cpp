// Device memory is address space that nobody may touch, except a kernel or a copy while it runs,
// and then only the allocations that its arguments point into. Each allocation ends at a guard
// page, with poison in the alignment gaps, and no address is ever used twice.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "tests/emulator/machine.h"

namespace emulator {
namespace {

constexpr size_t kAddressSpace = size_t{1} << 40, kCardBytes = size_t{64} << 30, kAlignment = 256;

struct Allocation {
  unsigned char *pages, *data;
  size_t page_bytes, bytes;
};

struct Memory {
  size_t page = sysconf(_SC_PAGESIZE), used = 0;
  unsigned char* base = static_cast<unsigned char*>(
      mmap(nullptr, kAddressSpace, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::map<uintptr_t, Allocation> live;  // by the end of their guard page
  bool is_device_running = false;
};

void explain_segfault(int number, siginfo_t* info, void* context);

Memory& memory() {
  static Memory* const instance = [] {
    struct sigaction action{};
    action.sa_sigaction = explain_segfault;
    action.sa_flags = SA_SIGINFO | SA_RESETHAND;
    sigaction(SIGSEGV, &action, nullptr);
    return new Memory();
  }();
  return *instance;
}

// The allocation at or right next to an address.
const Allocation* allocation_near(uintptr_t address) {
  const auto found = memory().live.upper_bound(address);
  if (found == memory().live.end()) return nullptr;
  return address + memory().page >= reinterpret_cast<uintptr_t>(found->second.pages)
             ? &found->second
             : nullptr;
}

void explain_segfault(int /*number*/, siginfo_t* info, void* /*context*/) {
  if (!is_device_address(info->si_addr)) return;  // The access is retried, and ends the process.
  if (!memory().is_device_running) fault("the host touched device memory");
  if (allocation_near(reinterpret_cast<uintptr_t>(info->si_addr)) == nullptr)
    fault("a kernel touched freed memory");
  fault("a kernel went out of bounds");
}

void protect(const Allocation& allocation, int access) {
  mprotect(allocation.pages, allocation.page_bytes, access);
}

bool is_poison(const unsigned char* begin, const unsigned char* end) {
  return std::all_of(begin, end, [](unsigned char byte) { return byte == kPoison; });
}

size_t round_up(size_t count, size_t multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

}  // namespace

void fault(const char* what) {
  std::fprintf(stderr, "emulator: %s\n", what);
  std::abort();
}

bool is_device_address(const void* address) {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(memory().base) <
         kAddressSpace;
}

void* allocate_device_memory(size_t bytes) {
  Memory& all = memory();
  if (bytes > kCardBytes || all.used + bytes > kAddressSpace / 2) return nullptr;
  Allocation allocation{all.base + all.used + all.page, nullptr,
                        round_up(bytes + kAlignment, all.page), bytes};
  unsigned char* end = allocation.pages + allocation.page_bytes;
  allocation.data = end - round_up(bytes, kAlignment);
  all.used += allocation.page_bytes + 2 * all.page;

  protect(allocation, PROT_READ | PROT_WRITE);
  std::fill(allocation.pages, allocation.data + (runs_edge_blocks_only() ? 0 : bytes), kPoison);
  std::fill(allocation.data + bytes, end, kPoison);
  protect(allocation, PROT_NONE);
  all.live[reinterpret_cast<uintptr_t>(end) + all.page] = allocation;
  return allocation.data;
}

void free_device_memory(void* address) {
  const Allocation* allocation = allocation_near(reinterpret_cast<uintptr_t>(address));
  if (allocation == nullptr || allocation->data != address)
    fault("cudaFree of memory that is not allocated");
  if (mmap(allocation->pages, allocation->page_bytes, PROT_NONE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED) {
    fault("cannot give pages back");
  }
  memory().live.erase(memory().live.upper_bound(reinterpret_cast<uintptr_t>(address)));
}

void require_allocated(const void* address, size_t bytes) {
  const Allocation* allocation = allocation_near(reinterpret_cast<uintptr_t>(address));
  if (allocation == nullptr) fault("a copy touched freed memory");
  const auto* begin = static_cast<const unsigned char*>(address);
  if (begin < allocation->data || begin + bytes > allocation->data + allocation->bytes)
    fault("a copy went out of bounds");
}

void with_device_access(std::span<const uintptr_t> words, const std::function<void()>& work) {
  std::vector<const Allocation*> opened;
  for (const uintptr_t word : words) {
    const Allocation* allocation = allocation_near(word);
    if (allocation == nullptr || std::ranges::count(opened, allocation) > 0) continue;
    protect(*allocation, PROT_READ | PROT_WRITE);
    opened.push_back(allocation);
  }
  memory().is_device_running = true;
  work();
  memory().is_device_running = false;
  for (const Allocation* allocation : opened) {
    if (!is_poison(allocation->pages, allocation->data) ||
        !is_poison(allocation->data + allocation->bytes,
                   allocation->pages + allocation->page_bytes)) {
      fault("a kernel went out of bounds");
    }
    protect(*allocation, PROT_NONE);
  }
}

}  // namespace emulator
