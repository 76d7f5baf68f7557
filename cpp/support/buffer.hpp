#pragma once

#include <cstddef>
#include <memory>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "support/types.hpp"

namespace physkern {

// Uninitialised, aligned scratch memory. Large buffers ask for huge pages, which cuts page faults and TLB misses.
template <class T>
class Buffer {
 public:
  explicit Buffer(Index size = 0) : data_(nullptr, Free{}) {
    constexpr std::size_t kHugePage = std::size_t{1} << 21;
    const std::size_t bytes = sizeof(T) * static_cast<std::size_t>(size);
    if (bytes == 0) return;
    const std::size_t alignment = bytes >= kHugePage ? kHugePage : 64;
    const std::size_t padded = (bytes + alignment - 1) / alignment * alignment;
    data_ = {static_cast<T*>(::operator new(padded, std::align_val_t{alignment})), Free{std::align_val_t{alignment}}};
#ifdef __linux__
    if (alignment == kHugePage) madvise(data_.get(), padded, MADV_HUGEPAGE);
#endif
  }

  T* data() const { return data_.get(); }
  T& operator[](Index i) const { return data_.get()[i]; }

 private:
  struct Free {
    std::align_val_t alignment;
    void operator()(T* pointer) const { ::operator delete(pointer, alignment); }
  };
  std::unique_ptr<T, Free> data_;
};

}  // namespace physkern
