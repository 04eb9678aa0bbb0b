WebApplication app = WebApplication.CreateBuilder(args).Build();
string? version = typeof(Program).Assembly.GetName().Version?.ToString(2);

app.MapGet("/", (IConfiguration configuration) => $"{configuration["Greeting"] ?? "Hello"} (version {version})\n");
app.MapGet("/healthz", () => "ok\n");

app.Run();
