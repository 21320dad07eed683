/* On made-up /proc and /sys trees, laid out as Slurm, systemd and Docker lay them out. */
#include "support.h"

#include <sys/resource.h>
#include <sys/statvfs.h>

#include "base/numbers.h"
#include "base/system_limits.h"

#define GIB (1024 * CP_MIB)
#define V1_UNLIMITED "9223372036854771712\n"

static void put(const cp_path *root, const char *path, const char *text)
{
    assert_ok(cp_make_folders(cp_path_folder(cp_path_join(root->text, path).text).text, &error));
    write_text(root->text, path, text);
}

/* With 64 GiB free. */
static cp_path make_machine(void **state, const char *name, const char *groups, const char *mounts)
{
    cp_path root = cp_path_join(*state, name);
    put(&root, "proc/meminfo", "MemTotal: 134217728 kB\nMemAvailable: 67108864 kB\n");
    put(&root, "proc/self/cgroup", groups);
    put(&root, "proc/self/mountinfo", mounts);
    return root;
}

static void any_ancestor_in_version_2_may_be_the_tightest(void **state)
{
    cp_path root = make_machine(state, "v2", "0::/slurm/job_7/step_0\n",
                                "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
    put(&root, "sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n");
    put(&root, "sys/fs/cgroup/slurm/job_7/step_0/cpu.max", "max 100000\n");
    put(&root, "sys/fs/cgroup/slurm/job_8/memory.max", "1048576\n");
    put(&root, "sys/fs/cgroup/slurm/job_8/cpu.max", "100000 100000\n");
    assert_int_equal(cp_system_free_bytes(root.text), 64 * GIB);
    assert_int_equal(cp_system_cpu_quota(root.text), 0);

    put(&root, "sys/fs/cgroup/slurm/job_7/memory.max", "2147483648\n");
    put(&root, "sys/fs/cgroup/slurm/job_7/memory.stat", "anon 104857600\nfile 999999999\nshmem 1048576\n");
    put(&root, "sys/fs/cgroup/slurm/job_7/cpu.max", "250000 100000\n");
    put(&root, "sys/fs/cgroup/slurm/cpu.max", "1600000 100000\n");
    assert_int_equal(cp_system_free_bytes(root.text), 2 * GIB - 101 * CP_MIB);
    assert_int_equal(cp_system_cpu_quota(root.text), 3);

    put(&root, "sys/fs/cgroup/slurm/job_7/step_0/memory.high", "1073741824\n");
    assert_int_equal(cp_system_free_bytes(root.text), GIB);

    /* Other jobs have used up a looser limit further up. */
    put(&root, "sys/fs/cgroup/slurm/memory.max", "8589934592\n");
    put(&root, "sys/fs/cgroup/slurm/memory.stat", "anon 8589934593\n");
    assert_int_equal(cp_system_free_bytes(root.text), 0);
}

static void version_1_has_a_group_for_each_controller(void **state)
{
    cp_path root = make_machine(state, "v1",
                                "5:cpuset:/other\n4:memory:/slurm/job_7/task\n3:cpuacct,cpu:/user/a\n0::/\n",
                                "35 27 0:31 / /cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
                                "36 27 0:32 / /cgroup/mem rw - cgroup cgroup rw,memory\n"
                                "37 27 0:33 / /cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpuacct,cpu\n");
    put(&root, "cgroup/mem/memory.limit_in_bytes", V1_UNLIMITED);
    put(&root, "cgroup/mem/slurm/job_7/task/memory.limit_in_bytes", V1_UNLIMITED);
    put(&root, "cgroup/cpu,cpuacct/user/a/cpu.cfs_quota_us", "-1\n");
    put(&root, "cgroup/cpu,cpuacct/user/a/cpu.cfs_period_us", "100000\n");
    assert_int_equal(cp_system_free_bytes(root.text), 64 * GIB);
    assert_int_equal(cp_system_cpu_quota(root.text), 0);

    put(&root, "cgroup/mem/slurm/job_7/memory.limit_in_bytes", "2147483648\n");
    put(&root, "cgroup/mem/slurm/job_7/memory.stat", "rss 0\ntotal_cache 5\ntotal_rss 1073741824\n");
    put(&root, "cgroup/cpu,cpuacct/user/cpu.cfs_quota_us", "200000\n");
    put(&root, "cgroup/cpu,cpuacct/user/cpu.cfs_period_us", "50000\n");
    assert_int_equal(cp_system_free_bytes(root.text), GIB);
    assert_int_equal(cp_system_cpu_quota(root.text), 4);
}

static void a_container_mounts_its_own_group_at_the_top(void **state)
{
    cp_path root =
        make_machine(state, "docker", "4:memory:/docker/abc/job\n",
                     "36 27 0:32 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
    put(&root, "sys/fs/cgroup/memory/memory.limit_in_bytes", V1_UNLIMITED);
    put(&root, "sys/fs/cgroup/memory/memory.stat", "hierarchical_memory_limit 4294967296\ntotal_rss 0\n");
    assert_int_equal(cp_system_free_bytes(root.text), 4 * GIB);
    put(&root, "sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1073741824\n");
    assert_int_equal(cp_system_free_bytes(root.text), GIB);
}

static void a_sandbox_need_not_list_its_groups_or_mounts(void **state)
{
    cp_path root = make_machine(state, "sandbox", "", "nonsense\n");
    put(&root, "sys/fs/cgroup/memory.max", "1073741824\n");
    put(&root, "sys/fs/cgroup/cpu.max", "10000 100000\n");
    assert_int_equal(cp_system_free_bytes(root.text), GIB);
    assert_int_equal(cp_system_cpu_quota(root.text), 1);
}

/* The limit is so high that the test itself is never short, and the made-up process has used nearly all. */
static void ulimits_count_what_is_mapped_already(void **state)
{
    const int resources[] = {RLIMIT_AS, RLIMIT_DATA};
    cp_path root = make_machine(state, "ulimit", "", "");
    put(&root, "proc/self/status", "VmSize: 1099511626752 kB\nVmData: 1099511625728 kB\n");
    for (size_t i = 0; i < CP_COUNT(resources); i++) {
        struct rlimit before;
        assert_int_equal(getrlimit(resources[i], &before), 0);
        skip_unless(before.rlim_max == RLIM_INFINITY, "a hard ulimit is set");
        assert_int_equal(setrlimit(resources[i], &(struct rlimit){(rlim_t)1 << 50, RLIM_INFINITY}), 0);
        size_t free_bytes = cp_system_free_bytes(root.text);
        assert_int_equal(setrlimit(resources[i], &before), 0);
        assert_int_equal(free_bytes, (i + 1) * CP_MIB);
    }
}

/* Others write to the disk meanwhile, so the figures agree only roughly. */
static void a_folder_that_is_not_made_yet_lies_on_its_parents_disk(void **state)
{
    struct statvfs disk;
    assert_int_equal(statvfs(*state, &disk), 0);
    size_t expected = disk.f_bavail * disk.f_frsize;
    assert_in_range(cp_disk_free_bytes(cp_path_join(*state, "not/yet/").text), expected / 2, expected * 2);
    assert_int_equal(cp_disk_free_bytes("/proc/not/yet"), SIZE_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_ancestor_in_version_2_may_be_the_tightest),
        cmocka_unit_test(version_1_has_a_group_for_each_controller),
        cmocka_unit_test(a_container_mounts_its_own_group_at_the_top),
        cmocka_unit_test(a_sandbox_need_not_list_its_groups_or_mounts),
        cmocka_unit_test(ulimits_count_what_is_mapped_already),
        cmocka_unit_test(a_folder_that_is_not_made_yet_lies_on_its_parents_disk),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
