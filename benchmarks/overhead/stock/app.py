"""The stock stack: Hydra's sweeper and submitit launcher, with an MLflow run in each job."""

import hydra


@hydra.main(version_base="1.3", config_path=None)
def main(config):
    import mlflow

    with mlflow.start_run():
        mlflow.log_param("n", config.n)
        mlflow.log_metric("seconds", 0.0)


if __name__ == "__main__":
    main()
