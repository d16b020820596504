//! What other tools write, as workloads and as usage.

use serde_json::json;
use tailfit_core::LoadProfile;
use tailfit_inputs::{Source, read_workload};

use crate::support::*;

fn workload(text: &str) -> Result<LoadProfile, String> {
    read_workload(&Source::memory("load", text), &mut Vec::new()).map_err(|error| error.to_string())
}

#[test]
fn grafanas_export_and_a_reply_of_prometheus_are_workloads() {
    let expected = workload("time_s,/cart,/home\n0,0.5,1200\n60,0.5,1500\n120,2,30\n");
    let grafana = "\u{feff}sep=,\r\n\"Time\",\"/cart\",\"/home\"\r\n2025-03-01 09:00:00,0.500 req/s,1.20K req/s\r\n\
        2025-03-01 09:01:00,,1.50 K\r\n2025-03-01 09:02:00,120 req/m,30 req/s";
    let series =
        |route: &str, values| json!({"metric": {"job": "web", "route": route}, "values": values});
    let result = [
        series("/cart", json!([[1_740_819_600.5, "0.5"], [1_740_819_720.5, "2"]])),
        series(
            "/home",
            json!([[1_740_819_600.5, "1200"], [1_740_819_660.5, "1.5e3"], [1_740_819_720.5, "30"]]),
        ),
    ];
    let reply = json!({"status": "success", "data": {"resultType": "matrix", "result": result}})
        .to_string();
    assert!(expected.is_ok());
    assert_eq!(workload(&grafana.replace("\"/cart\"", r#""{route=""/cart""}""#)), expected);
    assert_eq!([workload(grafana), workload(&reply)], [expected.clone(), expected]);
    for (text, cause) in [
        (reply.replace("\"job\":\"web\"", "\"__name__\":\"calls_total\""), "is a counter"),
        (reply.replace("values", "value"), "query_range"),
        (json!({"status": "error", "error": "parse error"}).to_string(), "parse error"),
        (
            "date,rps\n3/4/2025,1\n3/5/2025,2".into(),
            "line 3, column date: \"3/5/2025\" could have the day or the month first",
        ),
        ("time,rps\n0,\"1,200 req/s\"\n60,1".into(), "thousands mark"),
    ] {
        assert!(workload(&text).is_err_and(|it| it.contains(cause)), "{text}");
    }
}

#[test]
fn a_spreadsheets_dates_and_thousands_are_read_as_it_shows_them() {
    let expected = workload("time_s,rps\n0,1234\n43200,2.5\n");
    for text in [
        "Date;01.03.2025\ntime;rps\n0;1.234\n43200;2,5\n",
        "Date,Time,rps\n2025-03-01,00:00:00,1234\n2025-03-01,12:00:00,2.5\n",
        "Date,Time,rps\n3/1/2025,12:00 AM,1234\n3/1/2025,12:00 PM,2.5\n",
        "time,rps,Remarks\n0,1234,checked\n43200,2.5,\n",
        "date;rps\n45717;1234\n45717,5;2,5\n",
        "date,rps\n202503010000,1234\n202503011200,2.5\n",
    ] {
        assert_eq!(workload(text), expected, "{text}");
    }
    let minutes = workload("Time,a,Remarks\n45717.375,1,checked\n45717.375694,2,\n");
    assert_eq!(minutes, workload("time_s,a\n0,1\n60,2\n"));
    assert_eq!(workload("time;rps\n0;1.234\n60;0.5\n120;0,5").unwrap().peak().0, 1.234);
}

#[test]
fn a_renamed_route_is_not_counted_twice() {
    let series =
        |route: &str, time: u32| json!({"metric": {"route": route}, "values": [[time, "5"]]});
    let reply = json!({"data": {"result": [series("/old", 0), series("/new", 60)]}});
    assert_eq!(workload(&reply.to_string()), workload("time,/old,/new\n0,5,0\n60,0,5\n"));
}

#[test]
fn a_patch_beside_its_base_is_refused_and_an_empty_file_is_passed_over() {
    let shop = shop();
    let containers =
        |cpu| format!("containers: [{{name: web, resources: {{requests: {{cpu: {cpu}}}}}}}]");
    let base = deployment("web", "replicas: 3, selector: {},", &containers(1));
    shop.write("k8s/base.yaml", base + &deployment("api", "", "containers: [{name: api}]"));
    let simulate = "simulate traces --usage usage --rps 10 --allocation k8s";
    let result = shop.write("k8s/patch.yaml", "").json(simulate);
    assert_eq!(named(&result["services"], "web")["replicas"], 3);
    shop.write("k8s/patch.yaml", deployment("web", "", &containers(2)));
    shop.refuses(simulate, &["patch.yaml", "Deployment web", "kustomize build"]);
}

#[test]
fn kubectl_top_is_usage_once_the_rate_is_given() {
    let shop = shop();
    shop.write("plan", r#"{"services": [{"name": "web", "replicas": 1, "cpu": 1}, {"name": "api", "replicas": 1, "cpu": 1}]}"#);
    let simulate = "simulate traces --usage top --allocation plan";
    let bare = "web-6d4cf56db6-x7k2p 120m 50Mi\nweb-6d4cf56db6-zz9qr   80m   60Mi\napi-0   500m   1024Mi\napi-gateway-0   900m   9Mi\napi-pg15-0   900m   9Mi\n";
    let containers = "NAMESPACE POD NAME CPU(cores) MEMORY(bytes)\r\nshop web-0 app 200m 50Mi\r\nshop web-0 istio-proxy 90m 50Mi\r\n\
        shop api-0 app 400m 9Mi\r\nshop api-0 app 600m 9Mi\r\nother api-0 app 2 9Mi\r\n";
    for (text, flags, share) in [
        (format!("NAME   CPU(cores)   MEMORY(bytes)\n{bare}"), "--rps 100", 1.0),
        (bare.into(), "--rps 50 --usage-rps 100", 0.5),
        (containers.split_once('\n').unwrap().1.into(), "--rps 100 --namespace shop", 1.0),
        (containers.into(), "--rps 100 --namespace shop", 1.0),
        ("shop web-0 200m 50Mi\nshop api-0 500m 9Mi".into(), "--rps 100", 1.0),
        ("web-0 app 200m 50Mi 0Mi\napi-0 app 500m 9Mi <unknown>".into(), "--rps 100", 1.0),
        (format!("NAME CPU(cores) MEMORY(bytes)\n{bare} ________ ________\n 2500m 1152Mi\n"), "--rps 100", 1.0),
        ("NAME CPU(cores) MEMORY(bytes) SWAP(bytes)\nweb-0 200m 50Mi 0Mi\napi-0 500m 9Mi 3Mi".into(), "--rps 100", 1.0),
        // In the second output, web-2 has replaced web-1.
        ("web-0 100m 9Mi\nweb-1 100m 9Mi\napi-0 500m 9Mi\nweb-0 100m 9Mi\nweb-2 100m 9Mi\napi-0 500m 9Mi".into(), "--rps 100", 1.0),
    ] {
        let result = shop.write("top", text).json(&format!("{simulate} {flags}"));
        assert_near(&named(&result["services"], "web")["utilization"], 0.2 * share, 1e-6);
        assert_near(&named(&result["services"], "api")["utilization"], 0.5 * share, 1e-6);
        assert!(warnings(&result).contains(&"usage-momentary"));
    }
    let line = format!("{simulate} --rps 100");
    shop.write("top", containers).refuses(&line, &["top", "other/api and shop/api", "--namespace"]);
    shop.refuses(simulate, &["top", "--usage-rps"]);
    shop.write("top", "shop web 200m 50Mi\n").refuses(simulate, &["top", "with its header"]);
}

#[test]
fn pods_and_rows_are_paired_through_the_manifests() {
    let shop = shop();
    let labelled = |name: &str| {
        let template = format!("template: {{metadata: {{labels: {{app: {name}}}}}, ");
        let containers = "containers: [{name: app, resources: {requests: {cpu: 1}}}, {name: logs}]";
        deployment(&format!("prod-{name}"), "", containers).replace("template: {", &template)
    };
    // Flow style, which opens as JSON would.
    shop.write("m", format!("{{kind: ConfigMap}}\n{}{}", labelled("web"), labelled("api")));
    for usage in [
        "prod-web-0 app 200m 9Mi\nprod-web-0 logs 90m 9Mi\nprod-api-6d4cf56db6-x7k2p app 500m 9Mi",
        "service,cpu_ms_per_request\nprod-web,2\nprod-api,5",
    ] {
        let result =
            shop.write("u", usage).json("simulate traces --usage u --rps 100 --allocation m");
        assert_near(&named(&result["services"], "web")["utilization"], 0.2, 1e-6);
        assert_near(&named(&result["services"], "api")["utilization"], 0.5, 1e-6);
    }
}
