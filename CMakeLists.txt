cmake_minimum_required(VERSION 3.20)
project(physkern LANGUAGES CXX)

# Eigen's inline symbols collide between instruction sets, so each gets a module of its own from the same sources.
set(flags_baseline "")
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512vl)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # Its own AVX-512 headers leave vectors undefined on purpose, and it then warns of them.
  list(APPEND flags_avx512 -Wno-maybe-uninitialized -Wno-uninitialized)
endif()
set(all_variants baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" AND NOT MSVC AND NOT CMAKE_OSX_ARCHITECTURES MATCHES arm64)
  list(APPEND all_variants avx2 avx512)
endif()

set(PHYSKERN_VARIANTS "${all_variants}" CACHE STRING "Instruction sets to build: baseline, avx2, avx512")
option(PHYSKERN_OPENMP "Use OpenMP where the compiler has it" ON)
option(PHYSKERN_WERROR "Treat compiler warnings as errors" OFF)
option(PHYSKERN_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
if(PHYSKERN_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
endif()

file(GLOB sources CONFIGURE_DEPENDS cpp/support/*.cpp cpp/fourier/*.cpp cpp/linalg/*.cpp cpp/bindings/*.cpp)

foreach(variant IN LISTS PHYSKERN_VARIANTS)
  if(NOT variant IN_LIST all_variants)
    message(FATAL_ERROR "PHYSKERN_VARIANTS has '${variant}', but this platform builds only: ${all_variants}")
  endif()
  set(module _core_${variant})
  pybind11_add_module(${module} NO_EXTRAS ${sources})
  target_compile_features(${module} PRIVATE cxx_std_20)
  target_include_directories(${module} PRIVATE cpp)
  target_include_directories(${module} SYSTEM PRIVATE cpp/third_party/eigen)
  target_compile_definitions(${module} PRIVATE EIGEN_DONT_PARALLELIZE PHYSKERN_MODULE=${module}
                             PHYSKERN_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
  target_compile_options(${module} PRIVATE ${flags_${variant}})
  target_precompile_headers(${module} PRIVATE <Eigen/Core>)  # parsing it is much of each file's time
  if(MSVC)
    target_link_libraries(${module} PRIVATE pybind11::windows_extras)  # /bigobj, which NO_EXTRAS leaves out
  else()
    # GCC remarks on every vector type used as a template argument, which is how Eigen's packets work.
    target_compile_options(${module} PRIVATE -Wall -Wextra -Wshadow -Wpedantic -Wno-ignored-attributes
                           $<$<BOOL:${PHYSKERN_WERROR}>:-Werror>)
  endif()
  if(PHYSKERN_OPENMP AND OpenMP_CXX_FOUND)
    target_link_libraries(${module} PRIVATE OpenMP::OpenMP_CXX)
  endif()
  if(PHYSKERN_SANITIZE)
    target_compile_options(${module} PRIVATE -fsanitize=address,undefined -fno-sanitize-recover=all -g1 -O1)
    target_link_options(${module} PRIVATE -fsanitize=address,undefined)
  endif()
  install(TARGETS ${module} LIBRARY DESTINATION physkern)
endforeach()
