find_path(LevelZero_INCLUDE_DIR NAMES level_zero/ze_api.h PATHS ${LEVEL_ZERO_ROOT} PATH_SUFFIXES include)
