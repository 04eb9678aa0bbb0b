# docker build --build-arg VERSION=1.1 -t greeter-api:1.1 .
FROM mcr.microsoft.com/dotnet/sdk:10.0 AS build
ARG VERSION=1.0
WORKDIR /source
COPY . .
RUN dotnet publish -p:Version=$VERSION -o /app

FROM mcr.microsoft.com/dotnet/aspnet:10.0
COPY --from=build /app /app
WORKDIR /app
USER 1654
ENTRYPOINT ["dotnet", "greeter-api.dll"]
