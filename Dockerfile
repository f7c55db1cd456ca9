# The test network's RabbitMQ. Its settings are copied in, since the user `rabbitmq` could not read
# them through a mount from a checkout that was made under a strict umask.
FROM rabbitmq:4.2 AS broker
COPY --chown=rabbitmq:rabbitmq config/rabbitmq.conf /etc/rabbitmq/rabbitmq.conf

FROM python:3.13-slim AS build
# Such as: --build-arg EXTRAS=fast,postgresql,dask
ARG EXTRAS="fast"
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/twinless \
    && python -m pip --python /opt/twinless install --no-cache-dir -c constraints.txt \
        ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.13-slim AS twinless
# A new volume takes its owner from the folder that it is mounted on, so each must exist here.
RUN useradd --uid 10001 --user-group --create-home twinless \
    && install -d -o twinless -g twinless \
        /party /sandbox/bank /sandbox/shop /sandbox/clinic /sandbox/broker
COPY --from=build /opt/twinless /opt/twinless
ENV PATH=/opt/twinless/bin:$PATH
USER 10001:10001
WORKDIR /party
ENTRYPOINT ["twinless"]
CMD ["serve"]
