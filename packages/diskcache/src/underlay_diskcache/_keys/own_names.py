"""The names that underlay's own functions and classes have in keys, wherever their files move.

A library's function counts by its module and line. Ours count by their package alone, but for those
of version 0.1.0, which keep the places that stored keys hold. The table never needs another row.
"""

import functools

PACKAGES = frozenset(
    f"underlay_{name}"
    for name in ("bufferview", "config", "diskcache", "helpers", "patching", "profiling")
)

_FIRST_PLACES = """
bufferview._core BufferBuilder BufferView pack_bits view
bufferview._ctypes flat_mv:14 from_mv:37 init_c_struct_t:82 init_c_var:98 mv_address:27
  to_char_p_p:63 to_mv:53
bufferview._stats BufferStats
bufferview._summary TensorSummary summarize:54 texam:84
config._attributes SubConfigProxy
config._distributed assert_same_config:17
config._environment getenv:27
config._install install_config_module:20
config._knobs Context ContextVar
config._module ConfigModule patch_object:151
config._option Option:20
config._patch ConfigPatch
config._registry declared_settings:41
config._reports OptionInfo
config._snapshot ConfigSnapshot _Wrapped snapshot:73
config._source get_assignments_with_compile_ignored_comments:59
config._values ReadOnlyDict ReadOnlyList ReadOnlySet
diskcache._cache Cache
diskcache._default default_cache:12 set_default_cache:33
diskcache._errors StoreError
diskcache._familiar db_connection:54 diskcache_clear:49 diskcache_get:18 diskcache_put:31
diskcache._fetch.api fetch:13
diskcache._fetch.error FetchError
diskcache._keys.promises freeze:45 register_key:17
diskcache._memoize.decorator memoize:45
diskcache._memoize.explain CacheExplanation CacheMissError
diskcache._memoize.memoized Memoized _Bound
diskcache._mode caching_disabled:299
diskcache._records CacheEntry CacheStats FunctionStats
helpers._ansi ansilen:44 ansistrip:33 colored:10 colorize_float:24 word_wrap:53
helpers._control disable_gc panic:19 select_first_inited:32 suppress_finalizing:51 wait_cond:69
helpers._disassembly capstone_flatdump:19 cpu_objdump:8
helpers._integers cdiv:65 ceildiv:26 cmod:76 data64:103 data64_le:108 getbits:113 hi32:94 i2u:124
  lo32:85 pad_bytes:150 polyN:136 round_down:53 round_up:44
helpers._objects enable_code_pickling:97 fromimport:49 get_child:27 is_numpy_ndarray:77
  unwrap_class_type:63
helpers._progress tqdm trange:171
helpers._retry IncrementIndex fretry:115
helpers._sequences LazySeq all_int:95 all_same:84 argfix:40 argsort:61 dedup:31 flatten:131
  fully_flatten:146 get_single_element:205 make_tuple:104 merge_dicts:191 partition:178 prod:18
  unwrap:216
helpers._shapes canonicalize_strides:12 get_contraction:36 strides_for_shape:23
helpers._system system:55 temp:32
helpers._text pluralize:26 strip_parens:35 time_to_str:15 to_function_name:49
patching._annotations canonicalize_annotation:40
patching._check Verdict check:56
patching._errors PatchError PatchWarning
patching._familiar can_safely_patch:133 get_function_fingerprint:184 list_stored_originals:156
  patch_function:58 patch_function_past_key_values:88 patch_multiple:107 raise_error:178
  removed_flags:204 restore_multiple:170 restore_original:161
patching._fingerprint fingerprint:21
patching._imports import_first:55
patching._outputs process_output_options:36 process_return:13
patching._patch Patch active_patches:158 patch:169
patching._reports PatchSetReport PatchTargetReport PatchVariantReport
patching._sets PatchSet
profiling._analysis._model SpanStats
profiling._analysis._stragglers Straggler
profiling._compare compare:133
profiling._comparison ProfileComparison SpanChange
profiling._debugging._cuda_memory clear_cuda_memory:27 cuda_empty_cache:82 print_gpu_memory:44
profiling._debugging._debug fdebug:124 first_param:160 print_first_param:168
profiling._debugging._instrument instrument:86
profiling._debugging._nonfinite NonFiniteError find_nonfinite:166
profiling._familiar._cprofile Profiling
profiling._familiar._event_log _EventLog cpu_profile:33
profiling._familiar._events ProfileEvent ProfilePointEvent ProfileRangeEvent perf_counter_us:16
profiling._familiar._global_counters GlobalCounters
profiling._familiar._labels Metadata TracingKey
profiling._familiar._stack get_stacktrace:32 lines:6 printable:18
profiling._familiar._timers Timed Timing ctimed:99 ftimed:120 set_print_timings:20
profiling._loading load_report:13
profiling._points counter:11 profile_marker:28
profiling._recording._span is_recording span
profiling._report ProfileReport
profiling._session ProfileSession _LatestReport
"""


@functools.cache
def _places() -> dict[tuple[str, str], tuple[str, int]]:
    places = {}
    for row in _FIRST_PLACES.strip().replace("\n ", "").splitlines():
        module, *definitions = f"underlay_{row}".split()
        for name, _, line in (each.partition(":") for each in definitions):
            places[module.partition(".")[0], name] = (module, int(line or 0))
    return places


def own_place(module: str, qualname: str) -> tuple[str, int] | None:
    """Return the module and line that a definition has in keys; `None` if it is not underlay's."""
    package = module.partition(".")[0]
    if package not in PACKAGES:
        return None
    return _places().get((package, qualname.partition(".")[0]), (package, 0))
