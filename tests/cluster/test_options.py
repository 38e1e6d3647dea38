"""The API server accepts the chart's optional parts, and they select what they should."""


def test_metrics_are_scraped_through_services_that_no_load_balancer_exposes(release):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = "servicemonitors.monitoring.coreos.com"
    release.create(
        "CustomResourceDefinition",
        {"name": definition},
        api="apiextensions.k8s.io/v1",
        spec={
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    )
    release.kubectl("wait", "--for=condition=Established", f"crd/{definition}")
    balanced = {"service": {"type": "LoadBalancer", "loadBalancerSourceRanges": ["192.0.2.0/24"]}}

    release.install(
        sender=balanced,
        receiver=balanced,
        serviceMonitor={"enabled": True, "labels": {"release": "monitoring"}},
    )

    (monitor,) = release.list("servicemonitors", "release=monitoring")
    labels = monitor["spec"]["selector"]["matchLabels"]
    (endpoint,) = monitor["spec"]["endpoints"]
    exposed = {}
    for service in release.list("services"):
        (port,) = service["spec"]["ports"]
        scraped = labels.items() <= service["metadata"]["labels"].items()
        assert scraped == (port["name"] == endpoint["port"]) == (port["targetPort"] == "ops")
        exposed[service["metadata"]["name"]] = (port["targetPort"], service["spec"]["type"])
    assert exposed == {
        "xfer-sender": ("grpc", "LoadBalancer"),
        "xfer-receiver": ("grpc", "LoadBalancer"),
        "xfer-sender-metrics": ("ops", "ClusterIP"),
        "xfer-receiver-metrics": ("ops", "ClusterIP"),
    }


def test_the_network_policy_admits_only_the_release_and_the_listed_peers(release):
    def rules():
        ingress = release.get("networkpolicy", "xfer-ingress")["spec"]["ingress"]
        return {rule["ports"][0]["port"]: rule["from"] for rule in ingress}

    release.install(networkPolicy={"enabled": True, "clients": []})

    pods = release.pods("receiver", 1) + release.pods("sender", 2)
    (own,) = rules()["grpc"]
    assert release.selected(own["podSelector"]["matchLabels"]) == pods
    assert "ops" not in rules()

    office = {"ipBlock": {"cidr": "192.0.2.0/24"}}
    monitoring = {"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}
    release.upgrade(networkPolicy={"clients": [office], "monitoring": [monitoring]})

    assert rules() == {"grpc": [own, office], "ops": [monitoring]}


def test_pod_settings_reach_the_pods(release):
    digest = f"sha256:{'b' * 64}"
    settings = {
        "nodeSelector": {"pool": "tools"},
        "topologySpreadConstraints": [
            {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
        ],
    }
    extra = {"name": "TZ", "value": "UTC"}
    own = {**settings, "replicas": 1, "extraEnv": [extra], "podLabels": {"team": "a"}}

    release.install(
        image={"digest": digest},
        shutdown={"delaySeconds": 2, "drainSeconds": 40},
        postgres={"existingSecret": "database"},
        sender=own,
        receiver=own,
    )

    for component in ("sender", "receiver"):
        (pod,) = release.pods(component, 1, image=f"xfer@{digest}")
        (container,) = pod["spec"]["containers"]
        assert {key: pod["spec"][key] for key in settings} == settings
        assert pod["metadata"]["labels"]["team"] == "a"
        assert extra in container["env"]
        assert "--drain-timeout=40s" in container["args"]
        assert container["lifecycle"] == {"preStop": {"sleep": {"seconds": 2}}}
        assert pod["spec"]["terminationGracePeriodSeconds"] > 42


def test_the_databases_certificates_are_where_the_variables_say(release):
    secrets = {"caSecret": "database-ca", "clientCertSecret": "database-client"}
    release.install(postgres={"existingSecret": "database", **secrets})

    spec = release.pods("receiver", 2)[0]["spec"]
    (container,) = spec["containers"]
    volumes = {each["name"]: each["secret"]["secretName"] for each in spec["volumes"]}
    folders = {each["mountPath"]: volumes[each["name"]] for each in container["volumeMounts"]}
    paths = {each["name"]: each["value"].rsplit("/", 1) for each in container["env"][1:]}
    assert {name: (folders[folder], key) for name, (folder, key) in paths.items()} == {
        "PGSSLROOTCERT": ("database-ca", "ca.crt"),
        "PGSSLCERT": ("database-client", "tls.crt"),
        "PGSSLKEY": ("database-client", "tls.key"),
    }
