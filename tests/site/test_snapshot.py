import json
import os
import platform

import psutil
import pytest
from support import rackbench, sample

from orchestrator.node.system import collect, cpu_model, linux, lscpu, nvidia_smi, snapshot
from orchestrator.node.system.text import render

GPU_XML = """<?xml version="1.0" ?>
<nvidia_smi_log><driver_version>570.1</driver_version><gpu id="00000000:17:00.0">
  <product_name>NVIDIA H100 PCIe</product_name>
  <serial>N/A</serial>
  <module_power_readings><current_power_limit>900.00 W</current_power_limit></module_power_readings>
  <gpu_power_readings>
    <instant_power_draw>N/A</instant_power_draw><average_power_draw>81.50 W</average_power_draw>
    <current_power_limit>310.00 W</current_power_limit>
  </gpu_power_readings>
  <clocks_event_reasons>
    <clocks_event_reason_gpu_idle>Not Active</clocks_event_reason_gpu_idle>
    <clocks_event_reason_sw_power_cap>Active</clocks_event_reason_sw_power_cap>
  </clocks_event_reasons>
  <ecc_errors><volatile>
    <sram_correctable>1</sram_correctable><dram_correctable>10</dram_correctable>
    <sram_uncorrectable_parity>2</sram_uncorrectable_parity><dram_uncorrectable>3</dram_uncorrectable>
  </volatile></ecc_errors>
  <processes><process_info><pid>7</pid><process_name>serve --key hunter2</process_name></process_info></processes>
</gpu></nvidia_smi_log>
"""
TOPOLOGY = (
    "\t\x1b[4mGPU0\tGPU1\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m\n"
    "GPU0\t X \tNV18\tPIX\t0-47\t0\t\tN/A\n"
    "GPU1\tNV18\t X \tSYS\t48-95\t1\t\tN/A\n"
    "NIC0\tPIX\tSYS\t X \t\t\t\t\n\nLegend:\n\n  X    = Self\n"
)


@pytest.mark.parametrize(
    ("name", "count", "model", "power_w", "limit_w", "ecc", "slices"),
    [
        ("a100-sxm4-80gb-mig-v12", 1, "NVIDIA A100-SXM4-80GB", 67.03, 500, True, 4),
        ("a10g-v11", 1, "NVIDIA A10G", 25.58, 300, True, 0),
        ("gtx-1070-ti-v10", 1, "GeForce GTX 1070 Ti", None, None, None, 0),
        ("h100-sxm-8gpu-v12", 8, "NVIDIA H100 80GB HBM3", 70.93, 700, True, 0),
        ("h100-sxm-v13", 1, "NVIDIA H100 80GB HBM3", 129.98, 700, True, 0),
        ("k80-4gpu-minor-order-v10", 4, "Tesla K80", 135.72, 149, True, 0),
        ("rtx-3060-v12", 1, "NVIDIA GeForce RTX 3060", 11.63, 170, None, 0),
        ("rtx-3080-v13", 1, "NVIDIA GeForce RTX 3080", 142.33, 320, None, 0),
        ("tesla-t4-v11", 1, "Tesla T4", 26.78, 70, True, 0),
    ],
)
def test_every_schema_of_nvidia_smi_is_read(name, count, model, power_w, limit_w, ecc, slices):
    xml = nvidia_smi.without_process_names(sample(f"nvidia-smi/{name}.xml").read_text())
    gpus = nvidia_smi.parse(xml)["gpus"]
    assert len({gpu["uuid"] for gpu in gpus}) == count
    assert [gpus[0][key] for key in ("model", "power_w", "power_limit_w", "ecc")] == [model, power_w, limit_w, ecc]
    assert len(gpus[0]["mig_slices"]) == slices
    assert model in render({"gpus": gpus})


@pytest.mark.parametrize(
    ("name", "model", "sockets", "cores", "l2_bytes", "numa_nodes"),
    [
        ("aarch64-grace-gh200-vm.txt", "Neoverse-V2", None, 64, None, 9),
        ("x86-h100-host.json", "Intel(R) Xeon(R) Processor", 1, 16, 2 << 20, 1),
        ("x86-old-format.txt", "Intel(R) Xeon(R) CPU X5670 @ 2.93GHz", 2, 12, 256 << 10, 1),
        ("x86-rhel9.txt", "Intel(R) Xeon(R) CPU X5680 @ 3.33GHz", 2, 12, 256 << 10, 2),
    ],
)
def test_every_format_of_lscpu_is_read(name, model, sockets, cores, l2_bytes, numa_nodes):
    cpu = lscpu.parse(sample(f"lscpu/{name}").read_text())
    assert (cpu["model"], cpu["sockets"], cpu["cores"], len(cpu["numa_cpus"])) == (model, sockets, cores, numa_nodes)
    assert cpu["caches"].get("L2", {}).get("each_bytes") == l2_bytes


def test_lscpu_as_a_tree_and_as_text_say_the_same():
    fields = {"Socket(s):": "-", "Cluster(s):": "2", "Core(s) per cluster:": "36", "L2:": "1.5 MiB (3 instances)"}
    children = [{"field": label, "data": value} for label, value in fields.items()]
    from_tree = lscpu.parse(json.dumps({"lscpu": [{"field": "Caches:", "data": None, "children": children}]}))
    assert from_tree == lscpu.parse("\n".join(f"  {label}  {value}" for label, value in fields.items()))
    assert (from_tree["sockets"], from_tree["cores"], from_tree["caches"]["L2"]["each_bytes"]) == (None, 72, 512 << 10)


def test_a_gpus_state_is_kept_and_secrets_are_not(tool, tmp_path, monkeypatch):
    tool("xml", prints=GPU_XML)
    tool("topology", prints=TOPOLOGY)
    tool("nvidia-smi", 'if [ "$1" = topo ]; then topology; else xml; fi')
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "hunter2")
    monkeypatch.setattr(linux, "PROC", tmp_path)
    (tmp_path / "cmdline").write_text("ro iommu=pt rd.iscsi.password=hunter2 mitigations=off\n")
    facts = snapshot(tmp_path, gpu=True)
    assert "hunter2" not in json.dumps(facts)
    assert facts["os"]["kernel_tuning"] == "iommu=pt mitigations=off"
    assert "<pid>7</pid>" in facts["raw"]["nvidia-smi -q -x"]
    assert {key: value for key, value in facts["nvidia_smi"]["gpus"][0].items() if value is not None} == {
        "model": "NVIDIA H100 PCIe",
        "pci_bus_id": "00000000:17:00.0",
        "clock_reasons": ["sw_power_cap"],
        "power_w": 81.5,
        "power_limit_w": 310,
        "ecc_corrected": 11,
        "ecc_uncorrected": 5,
        "mig_slices": [],
        "processes": 1,
    }
    assert list(facts["topology"]) == ["GPU0", "GPU1"]
    assert facts["topology"]["GPU1"] == {"links": {"GPU0": "NV18", "NIC0": "SYS"}, "cpus": "48-95", "numa_node": "1"}


def test_a_tool_that_hangs_fails_or_garbles_is_recorded_as_missing(tool, tmp_path, monkeypatch):
    monkeypatch.setattr(collect, "TIMEOUT_S", 1)
    tool("clang", "sleep 600")
    tool("nvidia-smi", 'if [ "$1" = topo ]; then echo "no driver"; exit 9; else echo "<cut"; fi')
    tool("lscpu", '[ "$1" != --json ] && echo "Model name: Old  Xeon"')
    facts = snapshot(tmp_path, gpu=True)
    assert (facts["compilers"]["clang"], facts["nvidia_smi"], facts["topology"]) == (None, None, None)
    assert facts["missing"]["clang"] == "no answer in 1 s"
    assert facts["missing"]["nvidia-smi topo -m"] == "exit status 9: no driver"
    assert facts["missing"]["nvidia-smi -q -x"].startswith("output not understood")
    assert facts["cpu"]["model"] == "Old Xeon"


def test_a_machine_with_no_tools_and_no_files_still_has_a_snapshot(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("ETC", "PROC", "SYS"):
        monkeypatch.setattr(linux, name, tmp_path)
    facts = snapshot(tmp_path, gpu=False)
    assert facts["missing"]["lscpu"] == "not installed"
    assert set(facts["memory"].values()) == set(facts["bios"].values()) == {None}
    assert ["governor", "missing"] in [line.split() for line in render(facts).splitlines()]


def test_settings_are_read_from_the_kernels_files(tmp_path, monkeypatch):
    files = {
        "class/dmi/id/bios_version": "1.21",
        "devices/system/cpu/cpufreq/policy0/scaling_governor": "powersave",
        "devices/system/cpu/cpufreq/policy1/scaling_governor": "performance",
        "devices/system/node/node10/meminfo": "Node 10 MemTotal:  2048 kB",
        "devices/system/node/node2/distance": "10 32",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(linux, "SYS", tmp_path)
    facts = snapshot(tmp_path, gpu=False)
    assert (facts["bios"]["version"], facts["cpu"]["governor"]) == ("1.21", "performance,powersave")
    assert [(name, node["memory_bytes"], node["distances"]) for name, node in facts["numa"].items()] == [
        ("2", None, [10, 32]),
        ("10", 2 << 20, None),
    ]


def test_sysinfo_describes_this_machine(tmp_path):
    facts = json.loads(rackbench("sysinfo", "--format", "json", cwd=tmp_path).stdout)
    assert facts["memory"]["total_bytes"] == psutil.virtual_memory().total
    assert facts["file_system"]["total_bytes"] == psutil.disk_usage(tmp_path).total
    assert facts["cpu"]["logical_cpus"] >= len(os.sched_getaffinity(0))
    assert (facts["cpu"]["model"], facts["packages"]["python"]) == (cpu_model(), platform.python_version())
    assert platform.release() in rackbench("sysinfo", cwd=tmp_path).stdout
