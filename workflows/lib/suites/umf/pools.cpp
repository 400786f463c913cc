// Allocation and release through UMF's pools and through malloc. The packages lack UMF's own benchmark
// program, so this one takes its place and follows its naming, POOL/CONFIGURATION.
#include <benchmark/benchmark.h>
#include <umf/pools/pool_disjoint.h>
#include <umf/pools/pool_scalable.h>
#include <umf/providers/provider_os_memory.h>

#include <array>
#include <cstdlib>

namespace {

template <class Allocate, class Release>
void churn(benchmark::State &state, Allocate allocate, Release release) {
  std::array<void *, 256> blocks{};
  while (state.KeepRunningBatch(blocks.size())) {
    for (void *&block : blocks) {
      block = allocate(state.range(0));
      if (!block)
        return state.SkipWithError("an allocation failed");
    }
    benchmark::DoNotOptimize(blocks);
    for (void *block : blocks)
      release(block);
  }
}

void through_pool(benchmark::State &state, const umf_memory_pool_ops_t *kind, const void *settings) {
  umf_os_memory_provider_params_handle_t os = nullptr;
  umf_memory_provider_handle_t provider = nullptr;
  umf_memory_pool_handle_t pool = nullptr;
  if (umfOsMemoryProviderParamsCreate(&os) || umfMemoryProviderCreate(umfOsMemoryProviderOps(), os, &provider) ||
      umfPoolCreate(kind, provider, settings, UMF_POOL_CREATE_FLAG_OWN_PROVIDER, &pool))
    return state.SkipWithError("cannot create the pool");
  churn(
      state, [pool](size_t size) { return umfPoolMalloc(pool, size); },
      [pool](void *block) { umfPoolFree(pool, block); });
  umfPoolDestroy(pool);
  umfOsMemoryProviderParamsDestroy(os);
}

void glibc(benchmark::State &state) { churn(state, std::malloc, std::free); }

void disjoint_pool(benchmark::State &state) {
  umf_disjoint_pool_params_handle_t settings = nullptr;
  if (umfDisjointPoolParamsCreate(&settings))
    return state.SkipWithError("cannot create the pool's settings");
  through_pool(state, umfDisjointPoolOps(), settings);
  umfDisjointPoolParamsDestroy(settings);
}

void scalable_pool(benchmark::State &state) { through_pool(state, umfScalablePoolOps(), nullptr); }

BENCHMARK(glibc)->ArgName("size")->Arg(64);
BENCHMARK(disjoint_pool)->ArgName("size")->Arg(64)->Arg(4096);
BENCHMARK(scalable_pool)->ArgName("size")->Arg(64)->Arg(4096);

} // namespace

BENCHMARK_MAIN();
