"""Ray still has each private name that `ray_internals` uses, and nothing else uses any."""

import ast
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import rllib_vdn_qmix

PACKAGE = Path(rllib_vdn_qmix.__file__).parent
ALGORITHM = "ray.rllib.algorithms.algorithm:Algorithm"
CONFIG = "ray.rllib.algorithms.algorithm_config:AlgorithmConfig"
LEARNER = "ray.rllib.core.learner.torch.torch_learner:TorchLearner"
# By owner. A function is given with its parameters. Other names must be in the owner's source.
NAMES = {
    ALGORITHM: """
        _env_id _evaluate_with_auto_duration(self,parallel_train_future)
        _evaluate_on_local_env_runner(self,env_runner) _evaluate_with_fixed_duration(self)
        _should_create_evaluation_env_runners(eval_config)
        _get_env_id_and_creator(env_specifier,config)
        _run_one_evaluation(self,parallel_train_future)
        _run_one_training_iteration(self) _set_up_metrics(self)
        _check_component(self,name,components,not_components)
        _get_subcomponents(self,name,components)
    """,
    CONFIG: """
        _dont_auto_sync_env_runner_states _env_to_module_connector _is_atari _is_frozen
        _learner_class _model_config _per_module_overrides _prior_exploration_config _rl_module_spec
        _train_batch_size_per_learner _translate_special_keys(key,warn_deprecated) _validate_config
    """,
    "ray.rllib.core.learner.learner:Learner": """
        _module_spec _module_optimizers _named_optimizers _optimizer_parameters
    """,
    "ray._private.node:Node": "start_api_server start_monitor start_log_monitor kill_all_processes",
    "ray.air._internal.usage": "tag_callbacks",
    "ray.tune.execution.class_cache": "PL_DISABLE_FORK RAY_CHDIR_TO_TRIAL_DIR",
    "ray._private.ray_constants": "ENABLE_RAY_CLUSTER",
    "ray.actor": "__ray_actor_class__",
    "ray.rllib.connectors.env_to_module:MeanStdFilter": "_update_stats",
    "ray.rllib.core.learner.learner_group:LearnerGroup": "_get_results(self,results)",
    LEARNER: "_make_modules_ddp_if_necessary(self)",
    "ray.rllib.core.rl_module.rl_module:RLModule": "_forward(self,batch,kwargs)",
    "ray.rllib.env.multi_agent_env:MultiAgentEnv": "_agent_ids",
    "ray.rllib.env.wrappers.group_agents_wrapper": "_group_info",
    "ray.train._internal.session": "_TrainingResult(checkpoint,metrics)",
    "ray.tune.registry": "_global_registry",
    "ray.tune.trainable:Trainable": "_iteration _storage",
}
ENTRIES = [(owner, entry) for owner, entries in NAMES.items() for entry in entries.split()]
LISTED = {entry.partition("(")[0] for _, entry in ENTRIES}


@pytest.mark.parametrize(("owner", "entry"), ENTRIES, ids=[entry for _, entry in ENTRIES])
def test_ray_has(owner, entry):
    name, *parameters = re.findall(r"\w+", entry)
    found = pkgutil.resolve_name(owner)
    if parameters:
        # Ray adds one to the methods of a class once it has made an actor of it.
        taken = inspect.signature(getattr(found, name)).parameters
        assert [name for name in taken if name != "_ray_trace_ctx"] == parameters
    else:
        assert name in re.findall(r"\w+", inspect.getsource(inspect.getmodule(found)))


def private_names(file):
    """Those that it reads from an object, imports, defines as a method, or holds as text."""
    found = set()
    for node in ast.walk(ast.parse(file.read_text())):
        match node:
            case ast.Attribute(attr=name) | ast.alias(name=name) | ast.Constant(value=str(name)):
                found.add(name)
            case ast.ClassDef(body=body):
                found |= {part.name for part in body if isinstance(part, ast.FunctionDef)}
    return {name for name in found if re.fullmatch(r"_[a-zA-Z]\w*|__ray\w*", name)}


def test_the_list_is_complete_and_only_two_modules_need_it():
    internals = {PACKAGE / "rllib/ray_internals.py", PACKAGE / "rllib/ray_node.py"}
    assert set().union(*map(private_names, internals)) <= LISTED
    for file in {*PACKAGE.glob("rllib/*.py"), *PACKAGE.glob("cli/*.py")} - internals:
        assert not private_names(file) & LISTED, file
        assert not re.search(r"from ray\S*\._", file.read_text()), file
